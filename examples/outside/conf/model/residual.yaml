_target_: rings.Residual
width: 32
