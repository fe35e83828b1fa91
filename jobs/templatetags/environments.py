from typing import Any

from django import template

from clusters.models import Account, OwnEnvironment
from jobs.environments import choosing
from jobs.environments.form import accounts_of
from jobs.intake.form import JobForm

register = template.Library()


@register.inclusion_tag("jobs/fields/environment.html")
def environment_field(form: JobForm, account: Account) -> dict[str, Any]:
    offered = choosing.offered(form.user.pk, account)
    asked = form["environment"].value()
    return {
        "field": form["environment"],
        "environments": offered.values(),
        "chosen": asked or choosing.preferred(form.user.pk, account),
        "gone": asked and asked not in offered,
        "cluster": account.cluster,
        "may_add": account.cluster.name in accounts_of(form.user),
        "has_own": any(isinstance(environment, OwnEnvironment) for environment in offered.values()),
    }
