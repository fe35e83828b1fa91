"""Add a cluster from a site's preset."""

import re

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from clusters import presets
from clusters.models import Cluster


class AddressForm(forms.Form):
    name = forms.SlugField(max_length=50)
    host = forms.CharField(label="Login node", max_length=255)
    port = forms.IntegerField(min_value=1, max_value=65535, widget=forms.TextInput({"inputmode": "numeric"}))

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name.startswith("practice-") or Cluster.objects.filter(name=name).exists():
            raise ValidationError(f"The name “{name}” is taken. Choose another.")
        return name

    def clean_host(self) -> str:
        host: str = self.cleaned_data["host"].lower()
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", host):
            raise ValidationError("Write only the host's name or address, with no “ssh”, user name or port.")
        return host


@login_required
def add(request: HttpRequest) -> HttpResponse:
    if not request.user.is_staff:
        raise PermissionDenied("Only staff add clusters.")
    preset = presets.every().get(request.GET.get("preset", ""))
    if preset is None:
        return render(request, "clusters/add.html", {"presets": presets.every().values()})
    initial = {"name": preset.name if preset.host else "", "host": preset.host, "port": 22}
    form = AddressForm(request.POST if request.method == "POST" else None, initial=initial, label_suffix="")
    if form.is_valid():
        cluster = preset.add(**form.cleaned_data)
        messages.success(request, f"Added {cluster}. Each user now connects their own account.")
        return redirect("clusters:list")
    return render(request, "clusters/add.html", {"preset": preset, "form": form}, status=422 if form.errors else 200)
