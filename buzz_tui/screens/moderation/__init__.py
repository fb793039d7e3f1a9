"""Reports, timeouts and bans."""
