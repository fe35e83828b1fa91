import gc
import os
from pathlib import Path

from django.core.wsgi import get_wsgi_application
from django.template import Engine
from django.template.loader import get_template
from django.urls import reverse

from portal import assets

os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
application = get_wsgi_application()
reverse("jobs:list")  # imports every view
for folder in map(Path, Engine.get_default().dirs):  # or each process's first requests would wait for them
    for template in folder.rglob("*.html"):
        get_template(str(template.relative_to(folder)))
assets.version()
gc.freeze()  # or some request would wait for each full collection to walk all that was imported
