"""`planetree devices`: lists the audio inputs."""

import click

lazy from planetree_rt.audio.devices import list_input_devices


@click.command()
def command() -> None:
    """List the audio inputs that `serve --audio` can open."""
    devices = list_input_devices()
    if not devices:
        click.echo("No audio inputs were found. Connect one, or start JACK.")
        return
    name_width = max(len("name"), *(len(device.name) for device in devices))
    click.echo(f"number  {'name':<{name_width}}  channels  {'rate':>6}  system")
    for device in devices:
        click.echo(
            f"{device.number:>6}  {device.name:<{name_width}}  {device.channel_count:>8}  "
            f"{device.sample_rate:>6}  {device.host_api}{'  (default)' * device.is_default}"
        )
