"""kferry report"""

from typing import Any

from ..reporting import ReportJob, report as write_report
from . import console
from .parameters import command
from .summary import print_summary


@command(ReportJob)
def report(**options: Any) -> None:
    """Describe any model's clusters on any table, in one HTML file that works offline.

    \b
    Example:
      kferry report penguins/model.pmml examples/penguins.csv --out penguins.html
    """
    print_summary(write_report(**options, notify=console.notice))
    console.say(f"\nWrote {options['out']}")
