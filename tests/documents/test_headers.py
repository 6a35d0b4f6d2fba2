import pytest

from depone.documents.cells import read_cells, write_row
from depone.documents.headers import column_labels, find_header, is_scale_note, parse_context


@pytest.mark.parametrize("cells", [["a"], ["", "2022", ""], ["a | b", "", "c\\"], ["", ""]])
def test_a_row_reads_back_with_every_cell_in_its_column(cells):
    assert read_cells(write_row(cells)) == cells


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("item,price/bolt,1", (0, 1)),
        ("Prices,/item,price/bolt,1", (1, 2)),
        (",Year ended,Year ended/,2022,2021/Sales:,,/Goods,$5,(4)", (0, 2)),
        (",,Year ended/(in millions),2022,2021/Goods,5,4", (0, 2)),
        (",2022,2021/(in millions),,/Goods,5,4", (0, 2)),
        ("item,weight,price/(name),kg,EUR/bolt,1,2", (0, 2)),
        ("name,born,children/Ann,1990,/Bob,1985,2", (0, 1)),
        ("name,city/Ann,Oslo/Bob,Rome", (0, 1)),
        ("id,name,count/,Ann,-/2,Bob,5", (0, 1)),
        ("name,,city/Ann,x,Oslo/Bob,y,Rome", (0, 1)),
        (",2022,2021/,$'000,£000/Goods,1 000,4", (0, 2)),
        ("Details,Sales,Costs/item,net,gross/bolt,1,2", (0, 2)),
        ("item,net,gross/nut,open,open/bolt,1,2", (0, 1)),
        ("Cash,5/Debt,4", (0, 0)),
    ],
)
def test_the_header_is_found_under_titles_and_above_the_data(table, expected):
    assert find_header([row.split(",") for row in table.split("/")]) == expected


@pytest.mark.parametrize("rows", ["|  | Sales | Sales |\n| item | 2022 | 2021 |", ";Sales;Sales\nitem;2022;2021"])
def test_the_context_of_a_row_gives_its_caption_and_labels(rows):
    caption, header, _ = parse_context(f"Results (in millions)\n{rows}")
    assert (caption, column_labels(header)) == (["Results (in millions)"], ["item", "Sales 2022", "Sales 2021"])


@pytest.mark.parametrize(
    ("note", "amount"),
    [
        ("Sales, in US$ billions", "It brought in $205.5 billion."),
        ("(in constant 2015 millions)", "Sales in 2022 were 5 million."),
        ("en millions d'euros", "Nous investissons en France 12 millions"),
    ],
)
def test_an_amount_is_not_a_note_of_scale(note, amount):
    assert is_scale_note(note)
    assert not is_scale_note(amount)
