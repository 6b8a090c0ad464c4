_target_: mlplab.data.augment.Distortion
rotation: 0.0  # degrees, at most, either way
shift: 0.0  # pixels, at most
scale: 0.0  # a share of each side, at most
elastic: 0.0  # pixels, the standard deviation of a smooth displacement
elastic_knots: 4  # more knots bend more locally
noise: 0.1  # a standard deviation, in scaled units
fade: 0.0  # the share of the epochs, at the end, over which all of it shrinks toward nothing
