# The sources that are present now.

std_msgs/Header header  # when the end of this update's audio was captured, and the frame of the directions
float64 time_s          # the same moment on the sample clock, which starts with the node's first sample
Track[] tracks          # in order of id
Event[] events          # since the last message
