<?xml version="1.0"?>
<package format="3">
  <name>barnowl_ros</name>
  <version>0.1.0</version>
  <description>Launches barnowl, which counts, tracks and separates sound sources. Install it with pip first.</description>
  <!-- The format demands an address. The project has none, and .invalid is reserved for saying so. -->
  <maintainer email="none@barnowl.invalid">The barnowl project</maintainer>
  <!-- The format demands a licence too, and the project has none. -->
  <license>None declared</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <exec_depend>barnowl_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
