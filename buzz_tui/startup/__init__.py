"""The ways to start the program: as usual, as the demo, and as the doctor."""
