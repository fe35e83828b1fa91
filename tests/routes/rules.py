"""Who may use each route. A route that is missing here fails the walk.

The owner has one of everything, and shares a job and its sweep with a group. The member is in that group.
"""

from typing import NamedTuple

STRANGER, OTHER, MEMBER, STAFF, OWNER = ROLES = ("stranger", "other", "member", "staff", "owner")
USERS = frozenset(ROLES) - {STRANGER}


class Rule(NamedTuple):
    """`allowed` get an answer, and all others a refusal. Only `changers` can alter or remove what is stored."""

    allowed: frozenset
    changers: frozenset = frozenset({OWNER})


ANYONE = Rule(frozenset(ROLES))
OWN_THINGS = Rule(USERS)  # each gets or changes only what is theirs
READERS = Rule(frozenset({OWNER, MEMBER}))
READERS_AND_STAFF = Rule(frozenset({OWNER, MEMBER, STAFF}))
ONLY_OWNER = Rule(frozenset({OWNER}))
OWNER_OR_STAFF = Rule(frozenset({OWNER, STAFF}), frozenset({OWNER, STAFF}))
ONLY_STAFF = Rule(frozenset({STAFF}), frozenset({STAFF}))
NOBODY = Rule(frozenset(), frozenset())

# A page's rule holds for every method, unless a method is named.
PAGES = {
    ANYONE: """
        / /healthz /sign-in /sign-out /sign-in/{secret} /api/v1/docs /api/v1/openapi.json /admin/login/ /admin/logout/
    """,
    OWN_THINGS: """
        /jobs /jobs/new /jobs/new/options /jobs/new/preview /jobs/new/forecast /jobs/new/import
        /sweeps /sweeps/preview /groups /usage/history /usage/history.csv /password
        /environments /environments/new /environments/{environment_id}/live POST:/environments/{environment_id}/again
        /datasets /datasets/table /datasets/delete /datasets/uploads
        /secrets /secrets/{name}/delete /tokens /tokens/{token_id}/revoke /notifications /notifications/deliveries
        /clusters /clusters/{name}/account /clusters/{name}/account/live /clusters/{name}/account/connect
        /clusters/{name}/account/cancel /clusters/{name}/account/answer /clusters/{name}/account/trust
        /clusters/{name}/account/disconnect /clusters/{name}/account/remove
    """,
    READERS: """
        /jobs/{job_id} /jobs/{job_id}/live /jobs/{job_id}/files /jobs/{job_id}/charts /jobs/{job_id}/telemetry
        /jobs/{job_id}/slowdown /jobs/{job_id}/log /jobs/{job_id}/log/view /jobs/{job_id}/inputs/{input_id}
        /jobs/{job_id}/project /jobs/{job_id}/artifacts/{name} /compare /compare/chart /compare/csv /compare/model
    """,
    READERS_AND_STAFF: "/groups/{name} /sweeps/{sweep_id}",
    ONLY_OWNER: """
        /jobs/{job_id}/again /jobs/{job_id}/real /jobs/{job_id}/resume /jobs/{job_id}/cancel /jobs/{job_id}/pause
        /jobs/{job_id}/abandon /jobs/{job_id}/interrupt /jobs/{job_id}/folders/remove /jobs/{job_id}/delete
        /jobs/{job_id}/remedy /jobs/{job_id}/share POST:/jobs/{job_id}/files
        /jobs/{job_id}/artifacts/{name}/pin /jobs/{job_id}/artifacts/{name}/unpin
        /sweeps/{sweep_id}/resume /sweeps/{sweep_id}/cap /sweeps/{sweep_id}/share /sweeps/{sweep_id}/delete
        /environments/{environment_id} /environments/{environment_id}/again
        /environments/{environment_id}/delete /datasets/uploads/{name}
        /notifications/{destination_id}/events /notifications/{destination_id}/test
        /notifications/{destination_id}/remove
    """,
    OWNER_OR_STAFF: "/sweeps/{sweep_id}/cancel /sweeps/{sweep_id}/pause",
    ONLY_STAFF: """
        /usage /usage/now.csv /usage/occupancy /usage/occupancy.csv /usage/attention /usage/attention/pause
        /usage/attention/cancel /usage/audit /usage/audit.csv /clusters/add
        /clusters/{name}/shared /clusters/{name}/shared/live /clusters/{name}/shared/connect
        /clusters/{name}/shared/cancel /clusters/{name}/shared/answer /clusters/{name}/shared/trust
        /clusters/{name}/shared/disconnect /clusters/{name}/shared/remove
    """,
    # Without a provider, that is. tests/signin has one.
    NOBODY: "/api/ /campus/sign-in /campus/link /campus/callback /campus/confirm",
}

API = {
    OWN_THINGS: """
        GET:/me GET:/clusters GET:/limits GET:/groups GET:/usage/history GET:/usage/history.csv
        GET:/jobs POST:/jobs POST:/jobs/preview POST:/jobs/import GET:/sweeps POST:/sweeps POST:/sweeps/preview
        GET:/environments POST:/environments GET:/datasets POST:/datasets GET:/secrets POST:/secrets
        GET:/tokens POST:/tokens GET:/notifications POST:/notifications/destinations GET:/notifications/deliveries
    """,
    READERS: """
        GET:/jobs/{job_id} GET:/jobs/{job_id}/log GET:/jobs/{job_id}/metrics GET:/jobs/{job_id}/telemetry
        GET:/jobs/{job_id}/slowdown GET:/jobs/{job_id}/events GET:/jobs/{job_id}/starts GET:/jobs/{job_id}/submissions
        GET:/jobs/{job_id}/checkpoints GET:/jobs/{job_id}/files GET:/jobs/{job_id}/artifacts
        GET:/jobs/{job_id}/artifacts/{name} GET:/compare GET:/compare/chart GET:/compare/csv GET:/compare/model
    """,
    READERS_AND_STAFF: "GET:/groups/{name} GET:/sweeps/{sweep_id}",
    ONLY_OWNER: """
        DELETE:/jobs/{job_id} POST:/jobs/{job_id}/cancel POST:/jobs/{job_id}/abandon POST:/jobs/{job_id}/pause
        POST:/jobs/{job_id}/resume POST:/jobs/{job_id}/remedy POST:/jobs/{job_id}/interrupt POST:/jobs/{job_id}/rerun
        POST:/jobs/{job_id}/share POST:/jobs/{job_id}/files DELETE:/jobs/{job_id}/files
        POST:/jobs/{job_id}/artifacts/{name}/pin DELETE:/jobs/{job_id}/artifacts/{name}/pin
        POST:/sweeps/{sweep_id}/resume POST:/sweeps/{sweep_id}/cap POST:/sweeps/{sweep_id}/share
        DELETE:/sweeps/{sweep_id}
        GET:/environments/{environment_id} DELETE:/environments/{environment_id}
        GET:/datasets/{name} DELETE:/datasets/{name} PUT:/datasets/{name}/content
        DELETE:/secrets/{name} DELETE:/tokens/{token_id}
        POST:/notifications/destinations/{destination_id} DELETE:/notifications/destinations/{destination_id}
        POST:/notifications/destinations/{destination_id}/test
    """,
    OWNER_OR_STAFF: "POST:/sweeps/{sweep_id}/cancel POST:/sweeps/{sweep_id}/pause",
    ONLY_STAFF: """
        GET:/usage GET:/usage/now GET:/metrics GET:/usage/attention GET:/usage/audit
        POST:/usage/attention/pause POST:/usage/attention/cancel
    """,
}

RULES = {route: rule for rule, routes in PAGES.items() for route in routes.split()}
RULES |= {route.replace(":/", ":/api/v1/"): rule for rule, routes in API.items() for route in routes.split()}
