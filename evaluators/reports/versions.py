"""Says when a server changed the model behind a name while a cell was being run."""

from collections import Counter, defaultdict

import pyarrow.compute as pc

from evaluators.analysis.results import Results
from evaluators.reports import figures

_MOST_NAMED = 5


def version_changes(results: Results) -> list[str]:
    reported = pc.list_flatten(results.rows["model_versions"].filter(results.rows["scored"]))
    roles, named = (pc.struct_field(reported, name) for name in ("role", "version"))
    if len(named.unique()) < 2:
        return []
    by_role = defaultdict(list)
    for (role, version), count in Counter(zip(roles.to_pylist(), named.to_pylist(), strict=True)).items():
        by_role[role].append(f"{' '.join(version.split())} ({figures.counted(count, 'episode')})")
    return [
        f"The model version{'' if role == 'agent' else f' of the {role}'} changed within a cell: "
        + ", ".join(versions[:_MOST_NAMED] + ["..."] * (len(versions) > _MOST_NAMED))
        for role, versions in by_role.items()
        if len(versions) > 1
    ]
