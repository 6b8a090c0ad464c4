_target_: outside_parts.Tempered
