from django.apps import AppConfig


class WorkersConfig(AppConfig):
    name = "workers"

    def ready(self) -> None:
        from workers.app import app

        # Pages send tasks by name, from any thread, through whichever app is the default.
        app.set_default()
