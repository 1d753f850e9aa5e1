"""Pure decisions: values in, values out, with no client, clock or logger."""
