"""Everything that needs torch. Import these modules only where a network runs."""
