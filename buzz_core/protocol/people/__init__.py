"""Who is who: profiles, names, mentions, roles, and who is admitted or banned."""
