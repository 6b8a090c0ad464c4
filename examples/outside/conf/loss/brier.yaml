_target_: rings.Brier
tasks: [binary]
