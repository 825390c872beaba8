from prometheus_client.parser import text_string_to_metric_families


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return [sample for family in families for sample in family.samples]


def measured(http, name, **labels):
    """The sum of the series of that name that have these labels."""
    return sum(
        sample.value
        for sample in samples(http)
        if sample.name == f"sonorant_{name}" and labels.items() <= sample.labels.items()
    )
