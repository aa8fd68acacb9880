// Form controls for a model's settings. `data-setting` names each control's OSC command.
import { changeSetting } from "../actions/commands.js";
import { setControlValue } from "../dom.js";

/** Returns a function that renders the controls in `container` from values by command. */
export function bindSettingControls(container) {
  const controls = container.querySelectorAll("[data-setting]");
  for (const control of controls) {
    control.addEventListener(control.type === "range" ? "input" : "change", () => {
      if (control.value === "" || !control.reportValidity()) return;
      const number = Number(control.value);
      changeSetting(control.dataset.setting, Number.isNaN(number) ? control.value : number);
    });
  }
  return ({ pendingSettings }, values) => {
    for (const control of controls) {
      const { setting } = control.dataset;
      setControlValue(control, pendingSettings[setting] ?? values[setting] ?? "");
    }
  };
}
