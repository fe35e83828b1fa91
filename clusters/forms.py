"""A user's own login. No field names a host, or a path on the portal's machine."""

import re
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict
from django.views.decorators.debug import sensitive_variables

from clusters import sealing, validators
from clusters.actions import Login
from clusters.models import Account, Cluster

_Method = Account.Method
_LITERAL = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}


class _Forgetful(forms.Textarea):
    """A refused form comes back without the secret."""

    def format_value(self, value: object) -> None:
        return None


class LoginForm(forms.Form):
    method = forms.ChoiceField(choices=[(way, way.label) for way in _Method if way != _Method.FILE])
    username = forms.CharField(label="User name", max_length=100, widget=forms.TextInput(_LITERAL))
    jump_username = forms.CharField(
        label="User name on the jump host", max_length=100, required=False, widget=forms.TextInput(_LITERAL)
    )
    work_root = forms.CharField(label="Folder for jobs", max_length=500, validators=[validators.folder])
    certificate = forms.CharField(max_length=20_000, required=False, widget=forms.Textarea({"rows": 3, **_LITERAL}))
    private_key = forms.CharField(
        label="Its private key", max_length=20_000, required=False, widget=_Forgetful({"rows": 3, **_LITERAL})
    )
    passphrase = forms.CharField(
        label="The key's passphrase", required=False, strip=False, widget=forms.PasswordInput(_LITERAL)
    )
    new_key = forms.BooleanField(label="Replace the key with a new one", required=False)

    login: Login

    def __init__(self, cluster: Cluster, account: Account | None, data: QueryDict | None = None) -> None:
        self._cluster = cluster
        self._before = account or Account()
        initial = {name: getattr(self._before, name) for name in ("username", "jump_username", "work_root")}
        initial["certificate"] = self._before.certificate
        initial["method"] = _Method.PASSWORD if self._before.method == _Method.FILE else self._before.method
        super().__init__(data, initial=initial, label_suffix="")

    def clean_username(self) -> str:
        return self._name(self.cleaned_data["username"], self._cluster.host)

    def clean_jump_username(self) -> str:
        name = self.cleaned_data["jump_username"]
        return self._name(name, self._cluster.jump_host) if name and self._cluster.jump_host else ""

    def clean(self) -> None:
        if not self.errors:
            entered = self.cleaned_data
            credentials = ("", "", "") if entered["method"] == _Method.PASSWORD else self._credentials(entered)
            self.login = Login(entered["method"], entered["username"], entered["jump_username"], *credentials)

    @sensitive_variables()
    def _credentials(self, entered: dict[str, Any]) -> tuple[str, str, str]:
        from gpuportal.schedulers import keys  # paramiko is slow to import, and pages rarely need it

        certified = entered["method"] == _Method.CERTIFICATE
        sealed, public, private = self._before.private_key, self._before.public_key, ""
        if certified and entered["private_key"]:
            try:
                private = keys.adopt(entered["private_key"], entered["passphrase"])
            except ValueError as error:
                raise ValidationError({"private_key": str(error)}) from None
        elif entered["new_key"] or not sealed:
            private = keys.generate()
        if private:
            sealed, public = sealing.seal(private), keys.public_half(private)
        certificate = entered["certificate"] if certified else ""
        if not certificate or (certificate == self._before.certificate and public != self._before.public_key):
            return sealed, public, ""
        try:
            return sealed, public, keys.read_certificate(certificate, public)
        except ValueError as error:
            raise ValidationError({"certificate": str(error)}) from None

    @staticmethod
    def _name(name: str, host: str) -> str:
        if name.lower().endswith(f"@{host.lower()}"):
            raise ValidationError(f"Leave out “@{host}”: the portal knows the address.")
        if not re.fullmatch(r"\w[\w.@+\\-]*", name, re.ASCII):
            raise ValidationError("Give the name that you log in with there: letters, digits and . _ - @ + \\")
        return name
