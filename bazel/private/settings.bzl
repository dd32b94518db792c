"""A command-line flag that holds a list, without a dependency on Skylib."""

ListInfo = provider("The value of a list flag.", fields = ["values"])

def _list_flag(ctx):
    words = [word.strip() for value in ctx.build_setting_value for word in value.split(",")]
    return [ListInfo(values = [word for word in words if word])]

list_flag = rule(
    doc = "A flag that takes a comma-separated list, and can be repeated.",
    implementation = _list_flag,
    build_setting = config.string_list(flag = True, repeatable = True),
)
