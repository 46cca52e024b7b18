import pytest

from kferry.model import DataError
from kferry.tables import open_table
from tests.tables.helpers import read

BODY = "".join(f"n{row},{row + 1},{(-1) ** row * (row + 2)}\n" for row in range(8))  # The sums are 36 and -4.


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"name,x,y\n{BODY}Total,36,-4\n", "line 10: this is a totals row"),
        (f"name,x,y\n{BODY}\nGRAND TOTAL:,36,-4\n,,\n", "line 11: this is a totals row"),
        (f"name,x,y\nTotal,36,-4\n{BODY}", "line 2: this is a totals row"),
        (f"name,x,y\n{BODY}Average,4.5,-0.5\n", "line 10: this is a totals row"),
        (f"name,x,y\n{BODY},,\n,,\nTotal,36,-4\n" + ",,\n" * 400, "line 12: this is a totals row"),
        ("name,x\n" + "a,1\n" * 300 + "A total,300\n" + "b,2\n" * 300 + "B total,600\n", "line 603: this is a totals"),
        ("name,x\na,-5\nb,7\nTotal,2\n", "line 4: this is a totals row"),
        ("name;x\na;1,5\nb;2,5\nSumme;4,0\n", "line 4: this is a totals row"),
        ("name,kind,x\na,p,1\nb,q,2\nTotal,,3\n", "line 4: this is a totals row"),
        ("year,x\n2020,1\n2021,2\nTotal,3\n", "line 4: this is a totals row"),
        ("x,y\n" + "1,2\n" * 300 + "300,600\n", "line 302: this row holds the totals"),
        ("name,x,y\na,1,5\nb,2,6\n,3,11\n", "line 4: this row holds the totals"),
        (f"name,x,y\n,36,-4\n{BODY}", "line 2: this row holds the totals"),
        ("name,x,y\n" + "a,1,2\n" * 12 + "All birds,,24\nSource: us,,\n", "line 14: this row holds the totals"),
        (f"name,x,y\n{BODY}North Total,36,-4\n{BODY}", "line 10: this is a totals row"),
        (f"name,x,y\n,mm,kg\n{BODY}", r"line 2: this row holds units or names \('mm', 'kg'\)"),
    ],
)
def test_named_and_never_data(file, small_batches, text, message):
    with pytest.raises(DataError, match=message):
        read(file(text))
    assert sum(len(batch.faults) for batch in open_table(file(text)).batches(keep_faults=True)) == 1
    assert read(file(text), totals="keep").height == len(text.rstrip(",\n").replace("\n\n", "\n").splitlines()) - 1


@pytest.mark.parametrize(
    "text",
    [
        f"company,x,y\n{BODY}Total,9,3\n",
        f"company,x,y\nTotal,9,3\n{BODY}",
        "brand,x\nTotal,1\nShell,2\nTotal,3\n",
        "rating,comment,age,spend\n" + "Poor,fine,20,100\nGood,fine,29,149\n" * 9 + "Average,,25,110\n",
        f"name,x,y\n{BODY}Total,9999,9999\n",
        "brand,x\nShell,2\nTotal,2\n",
        "brand,x\nBP,1\nShell,2\nTotal,3\nBP,1\nTotal,5\nShell,4\nTotal,1\nBP,2\nBP,3\nBP,2\n",
        f"film,x,y\n{BODY}Total Recall,3,1\n{BODY}",
        "stars\n1\n1\n1\n1\n1\n5\n",
        "x,y\n0,0\n1,1\n2,2\n3,3\n",
        "x,y\n" + "1,2\n" * 300 + "5000,7000\n",
        "x,y,z\nNA,NA,a\n1,2,b\n3,4,c\n",
    ],
)
def test_real_rows_are_kept(file, text):
    assert read(file(text)).height == text.count("\n") - 1


def test_subtotals_are_found_in_every_batch(file, small_batches):
    text = "name,x,y\n" + f"{BODY}Subtotal,36,-4\nlone,2,1\nTotal lone,2,1\n" * 20 + "Grand Total,760,-60\n"
    batches = open_table(file(text)).batches(keep_faults=True)
    found = [batch.frame["name"][row] for batch in batches for row in sorted(batch.faults)]
    assert found == ["Subtotal", "Total lone"] * 20 + ["Grand Total"]


def test_averages_below_totals(file):
    (batch,) = open_table(file(f"name,x,y\n{BODY}Total,36,-4\nAverage,4.5,-0.5\n")).batches(keep_faults=True)
    assert sorted(batch.faults) == [8, 9]
    assert 'totals="keep"' in str(DataError(batch.faults[8]))


def test_a_total_of_subtotals_below_a_blank_row(file):
    text = "name,x,y\n" + f"{BODY}Subtotal,36,-4\n,,\n" * 2 + "Grand Total,72,-8\n"
    (batch,) = open_table(file(text)).batches(keep_faults=True)
    assert sorted(batch.faults) == [8, 18, 20]
