"""What the programs keep on this machine: folders, key files, stores and process locks."""
