"""Every rule. Of those that would name a line's cause, the first counts, so the specific come before the general."""

from gpuportal.doctor.causes.rules import course, devices, files, resources, schedulers, software, topics, training

RULES = (
    *schedulers.RULES,
    *software.SETUP,
    *resources.RULES,
    *devices.RULES,
    *training.RULES,
    *software.RULES,
    *files.RULES,
    *topics.RULES,
    *course.RULES,
)
BY_NAME = {rule.name: rule for rule in RULES}
