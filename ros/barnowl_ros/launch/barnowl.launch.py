"""ros2 launch barnowl_ros barnowl.launch.py array:=respeaker-usb rviz:=true"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

# `ros2 launch` runs in ROS's own Python, which may not have barnowl, so the node's parameters are listed again here.
TEXTS = (
    *("array", "device", "audio_topic", "sample_format", "frame_id", "world_frame"),
    *("imu_topic", "motors_topic", "playback_topic", "noise", "method", "filter"),
)
RESPAWN_DELAY_S = 2.0


def flag(text):
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text!r} was given for a flag; expected true or false.")
    return text.lower() == "true"


TYPES = {
    **dict.fromkeys(TEXTS, str),
    **dict.fromkeys(("rate", "channels", "count", "threads"), int),
    **dict.fromkeys(("audio", "dereverberate", "use_sim_time"), flag),
    "stamp_offset_s": float,
}


def nodes(context):
    given = context.launch_configurations
    parameters = {name: convert(given[name]) for name, convert in TYPES.items() if given[name]}
    found = [
        Node(
            package="barnowl_ros",
            executable="barnowl_node",
            name="barnowl",
            parameters=[parameters],
            output="screen",
            respawn=True,  # only a new process sees a card that was plugged in again
            respawn_delay=RESPAWN_DELAY_S,
        )
    ]
    if flag(given["rviz"]):
        frame = given["world_frame"] or ("world" if given["imu_topic"] else given["frame_id"] or "base_link")
        layout = Path(__file__).parent.parent / "rviz" / "barnowl.rviz"
        clock = {"use_sim_time": parameters.get("use_sim_time", False)}
        found.append(
            Node(package="rviz2", executable="rviz2", arguments=["-d", str(layout), "-f", frame], parameters=[clock])
        )
    return found


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument("array", description="A preset or an array file"),
            *(DeclareLaunchArgument(name, default_value="") for name in TYPES if name != "array"),
            DeclareLaunchArgument("rviz", default_value="false", description="Also open RViz"),
            OpaqueFunction(function=nodes),
        ]
    )
