"""A real hospital: its home folder, its decisions on studies, and what it keeps of each."""
