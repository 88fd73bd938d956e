"""Home Assistant's core with its MQTT integration. It prints each change of state as JSON.

Run by `home_assistant.py`, with Home Assistant's own Python: FOLDER PORT USER PASSWORD.
"""

import asyncio
import json
import sys

from homeassistant import auth, bootstrap, config_entries, core, loader
from homeassistant.const import __version__
from homeassistant.setup import async_setup_component


async def main(folder, port, user, password):
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    assert await async_setup_component(hass, "homeassistant", {})
    await hass.async_start()

    def tell(event):
        state = event.data["new_state"]
        print(json.dumps([event.data["entity_id"], state and state.state]), flush=True)

    hass.bus.async_listen("state_changed", core.callback(tell))
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    settings = {"broker": "127.0.0.1", "port": int(port), "username": user, "password": password}
    made = await hass.config_entries.flow.async_configure(flow["flow_id"], settings)
    assert made["type"] == "create_entry", made
    print(json.dumps(["version", __version__]), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
