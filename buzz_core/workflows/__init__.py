"""What a workflow says, in Buzz's YAML. No I/O."""
