import gc
import os

from django.core.wsgi import get_wsgi_application
from django.urls import reverse

os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
application = get_wsgi_application()
reverse("jobs:list")  # imports every view
gc.freeze()  # or some request would wait for each full collection to walk all that was imported
