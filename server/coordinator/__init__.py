"""A real coordinator: its folder, certificates, enrolled sites and studies."""
