"""Running a flow's function beside its run's turns, and replaying it."""
