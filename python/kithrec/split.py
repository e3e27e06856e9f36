"""Ways to hold data out for testing. Every part keeps all the IDs and the whole friendship graph."""

from kithrec.evaluation.splits import by_time, cold_users, leave_last, new_users, per_user, rolling

__all__ = ["by_time", "cold_users", "leave_last", "new_users", "per_user", "rolling"]
