<?xml version="1.0"?>
<package format="3">
  <name>barnowl_msgs</name>
  <version>0.1.0</version>
  <description>Tracks and separated audio from barnowl</description>
  <!-- The format demands an address. The project has none, and .invalid is reserved for saying so. -->
  <maintainer email="none@barnowl.invalid">The barnowl project</maintainer>
  <!-- The format demands a licence too, and the project has none. -->
  <license>None declared</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <depend>geometry_msgs</depend>
  <depend>std_msgs</depend>
  <exec_depend>rosidl_default_runtime</exec_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
