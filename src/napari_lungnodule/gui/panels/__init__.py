"""The parts of the dock, from top to bottom. Each gathers input, calls the workspace and shows the result."""
