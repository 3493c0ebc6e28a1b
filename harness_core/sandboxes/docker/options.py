"""Turns what a task asks of a container into options of `docker run`."""

import csv
import io
import os

from harness_core.sandboxes.docker.compose_file import Service
from harness_core.sandboxes.sandbox import Environment


def limit_options(environment: Environment) -> list[str]:
    options = [f"--cpus={environment.cpus:g}"] if environment.cpus else []
    options += [f"--memory={environment.memory_mb}m"] if environment.memory_mb else []
    return options + ([f"--gpus={environment.gpus}"] if environment.gpus else [])


def mount_option(source: str, target: str, *, writable: bool, kind: str = "bind") -> str:
    fields = [f"type={kind}", *([f"source={source}"] if source else []), f"target={target}"]
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(fields if writable else [*fields, "readonly"])
    return f"--mount={row.getvalue()}"


def network_options(service: Service) -> list[str]:
    """The options that belong on the container that owns the service's network."""
    return [
        *(f"--add-host={line}" for line in service.extra_hosts),
        *(f"--dns={server}" for server in service.dns),
        *(f"--dns-search={domain}" for domain in service.dns_search),
        *(f"--sysctl={key}={value}" for key, value in service.sysctls.items() if key.startswith("net.")),
    ]


def service_options(service: Service) -> list[str]:
    """The options that belong on the service's own container."""
    limits = service.deploy.resources.limits
    valued = {
        "workdir": service.working_dir,
        "user": service.user,
        "platform": service.platform,
        "shm-size": service.shm_size,
        "cpus": service.cpus or limits.cpus,
        "memory": service.mem_limit or limits.memory,
    }
    switches = {
        "init": service.init,
        "tty": service.tty,
        "interactive": service.stdin_open,
        "read-only": service.read_only,
        "privileged": service.privileged,
    }
    repeated = {
        "tmpfs": service.tmpfs,
        "cap-add": service.cap_add,
        "cap-drop": service.cap_drop,
        "device": service.devices,
        "security-opt": service.security_opt,
        "sysctl": [f"{key}={value}" for key, value in service.sysctls.items() if not key.startswith("net.")],
        "ulimit": [
            f"{name}={limit}" if isinstance(limit, str) else f"{name}={limit.get('soft')}:{limit.get('hard')}"
            for name, limit in service.ulimits.items()
        ],
        # Given only a name, the client reads the value from its environment, so no key is on a command line.
        "env": [
            name
            if os.environ.get(name) == value and not name.lower().endswith("_proxy")
            else f"{name}={value}"
            for name, value in service.environment.items()
        ],
    }
    return [
        *(f"--{option}={value}" for option, value in valued.items() if value),
        *(f"--{option}" for option, is_on in switches.items() if is_on),
        *(f"--{option}={value}" for option, values in repeated.items() for value in values),
    ]
