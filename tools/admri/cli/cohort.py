"""`admri cohort`."""


def cohort(
    folder: str,
    *,
    output: str,
    task: str = "ad",
    labels: str | None = None,
    source: str | None = None,
    window_days: str = "365",
    min_age: str | None = None,
    one_per_person: str = "false",
    date_order: str | None = None,
    sex_codes: str | None = None,
    splits: str | None = None,
) -> None:
    """Turn a download, as it arrives, into a labels table.

    admri cohort DIR [--labels TABLE] [--task ad|sex] --output TABLE.csv

    Reads ADNI, OASIS-1, 2 and 3, UK Biobank, LDM-100k, IXI, BIDS, CAPS or a plain table, without opening a
    scan. Prints what was kept and writes TABLE.csv, with the other scans and why in TABLE_excluded.csv.

    Args:
        folder: The download: its scans and, anywhere below it, its tables.
        output: The table to write. An existing file is never replaced by another.
        task: ad (CN against AD) or sex (F against M).
        labels: The study's table, or a folder of them, if they are not in the download.
        source: adni, oasis1, oasis2, oasis3, ukb, ixi, caps, bids or table; by default, told from the files.
        window_days: How far from a scan the visit that gives its diagnosis may be.
        min_age: Leave out younger people; by default 60 for OASIS-1's diagnoses, and otherwise none.
        one_per_person: true keeps each person's best-rated scan, or else their first.
        date_order: dmy, mdy or ymd, for dates such as 03/04/2011.
        sex_codes: The female and then the male code, like 2,1, for a table that does not explain them.
        splits: A folder of ClinicaDL's train.tsv, validation.tsv and test.tsv, whose splits are kept.
    """
    from admri.cohorts.export import export_cohort
    from admri.cohorts.settings import ImportSettings
    from admri.options import read_option

    settings = ImportSettings.parse(
        task=task,
        source=source,
        window_days=window_days,
        min_age=min_age,
        one_per_person=one_per_person,
        date_order=date_order,
        sex_codes=sex_codes,
        splits=splits,
    )
    tables = labels and read_option("labels", labels)
    print(export_cohort(folder, output=output, labels=tables, settings=settings))
