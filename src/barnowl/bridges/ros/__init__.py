"""The ROS 2 node. Only `node.py` imports rclpy."""
