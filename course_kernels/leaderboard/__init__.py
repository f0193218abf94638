"""The GPU MODE leaderboard: turn a kernel into a submission, and predict the server's verdict on one."""
