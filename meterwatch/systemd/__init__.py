"""The units, and the installation of a service under systemd."""
