"""Slurm's accounting, for those who ask for it: slurmdbd, and MariaDB on a Unix socket."""

import shutil
import subprocess
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.daemons import Daemons
from gpuportal.practice.plan import LOOPBACK, Plan


def files(plan: Plan) -> dict[str, str]:
    """The configuration, by name under `plan.etc`."""
    if not plan.accounting:
        return {}
    run = plan.scratch / "slurm"
    settings = {
        "DbdHost": plan.hostname,
        "DbdPort": plan.ports["slurmdbd"],
        "CommunicationParameters": "NoInAddrAny",
        "SlurmUser": plan.user,
        "AuthType": "auth/munge",
        "AuthInfo": f"socket={run}/munge.sock",
        "PluginDir": plan.tool("accounting-plugins"),
        "PidFile": run / "slurmdbd.pid",
        "StorageType": "accounting_storage/mysql",
        "StorageHost": "localhost",  # which to MariaDB's client means a Unix socket
        "StorageUser": plan.user,
    }
    return {"slurmdbd.conf": "".join(f"{name}={value}\n" for name, value in settings.items())}


def slurm_settings(plan: Plan) -> dict[str, object]:
    if not plan.accounting:
        return {}
    return {
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStorageHost": LOOPBACK,
        "AccountingStoragePort": plan.ports["slurmdbd"],
        "AccountingStoragePass": plan.scratch / "slurm" / "munge.sock",
        "AccountingStorageTRES": "gres/gpu",
    }


def start(plan: Plan, daemons: Daemons) -> None:
    """Call once munged runs, and before slurmctld does."""
    if not plan.accounting:
        return
    programs = plan.tool("accounting") / "usr/sbin"
    database = plan.data / "mariadb"
    socket = plan.scratch / "slurm" / "mariadb.sock"
    if not database.exists():
        _create_database(plan, database)
    daemons.start("mariadbd", *_server(plan, database), f"--socket={socket}")
    daemons.wait("mariadbd", lambda: "ready for connections" in daemons.output("mariadbd"))
    daemons.start("slurmdbd", "env", f"MYSQL_UNIX_PORT={socket}", programs / "slurmdbd", "-D")
    daemons.wait("slurmdbd", lambda: "slurmdbd version" in daemons.output("slurmdbd"))
    daemons.wait("slurmdbd", lambda: daemons.ask("sacctmgr", "--noheader", "list", "clusters") is not None)


def stop(daemons: Daemons) -> None:
    for name in ("slurmdbd", "mariadbd"):
        daemons.stop(name)


def _server(plan: Plan, database: Path) -> list[str]:
    prefix = plan.tool("accounting") / "usr"
    return [
        *(str(prefix / "sbin/mariadbd"), "--no-defaults", f"--basedir={prefix}", f"--datadir={database}"),
        *(f"--lc-messages-dir={prefix}/share/mysql", f"--tmpdir={plan.scratch / 'slurm'}"),
        # It needs no passwords: the socket lies in a folder that only the clusters' own user can enter.
        *("--skip-networking", "--skip-grant-tables"),
        *("--innodb-buffer-pool-size=32M", "--innodb-log-file-size=8M", "--innodb-use-native-aio=0"),
    ]


def _create_database(plan: Plan, database: Path) -> None:
    """slurmdbd makes its own tables, but its stored procedures need MariaDB's."""
    draft = database.with_suffix(".new")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    tables = (plan.tool("accounting") / "usr/share/mysql/mysql_system_tables.sql").read_text()
    done = subprocess.run(
        [*_server(plan, draft), "--bootstrap"],
        input=f"CREATE DATABASE mysql;\nUSE mysql;\n{tables}",
        env=plan.environment(),
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0:
        raise PracticeError(f"Could not create the accounting database. MariaDB said:\n{done.stderr[-2000:]}")
    draft.rename(database)
