"""How SQL and Python work together: binding a call, running its job, and stopping it."""
