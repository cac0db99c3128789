"""The task of imputing a count matrix."""

from unskew.tasks.task import Task

TASKS: tuple[Task, ...] = ()
