"""What following the advice would gain: doubly robust off-policy evaluation."""
