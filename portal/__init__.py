"""The Django project: settings, users, sign-in and the server commands."""
