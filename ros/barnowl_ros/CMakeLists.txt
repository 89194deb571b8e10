cmake_minimum_required(VERSION 3.8)
project(barnowl_ros NONE)

find_package(ament_cmake REQUIRED)

# A plain script runs in the active virtual environment. ament_python would tie it to colcon's own Python.
install(PROGRAMS scripts/barnowl_node DESTINATION lib/${PROJECT_NAME})
install(DIRECTORY launch rviz DESTINATION share/${PROJECT_NAME})

ament_package()
