"""What the end-to-end tests are made of. Everything listens on, and talks to, loopback only."""
