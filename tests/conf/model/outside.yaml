_target_: outside_parts.Plain
