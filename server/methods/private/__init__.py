"""Methods under differential privacy. Together, a method's shares stay within budget.TRAINING."""
