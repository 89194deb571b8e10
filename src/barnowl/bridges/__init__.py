"""Bridges to the rest of a robot: programs written for ODAS, and ROS 2."""
