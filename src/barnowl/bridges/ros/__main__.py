"""`python -m barnowl.bridges.ros --ros-args -p array:=...` runs the node without a colcon build."""

import sys

if __name__ == "__main__":
    try:
        from barnowl.bridges.ros.node import main
    except ModuleNotFoundError as error:
        sys.exit(
            f"The node needs ROS 2, and {error.name} is missing. Source ROS's setup.bash, in its own Python version."
        )
    sys.exit(main())
