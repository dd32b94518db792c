"""A command-line flag that holds a list, without a dependency on Skylib."""

ListInfo = provider("The value of a list flag.", fields = ["values"])

list_flag = rule(
    doc = "A flag whose value is a comma-separated list.",
    implementation = lambda ctx: [ListInfo(values = ctx.build_setting_value)],
    build_setting = config.string_list(flag = True),
)
