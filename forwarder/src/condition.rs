//! A route's `when`: a CEL expression over the projected object.

use std::sync::Arc;

use cel::{Context, Env, ExecutionError, Program, Value};

const VARIABLE: &str = "object";

pub(crate) struct Condition {
    program: Program,
    env: Arc<Env>,
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, String> {
        let env = Arc::new(Env::stdlib());
        let program = env.compile(source).map_err(|errors| {
            format!("bad CEL: {}", errors.errors.first().map_or("it doesn't parse", |error| &error.msg))
        })?;
        if !program.references().has_variable(VARIABLE) {
            return Err(format!("`when` must look at `{VARIABLE}`, as in {VARIABLE}.metadata.name == \"web\""));
        }
        Ok(Self { program, env })
    }

    /// A missing field makes it false. The error quotes no value, since one may be secret.
    pub fn holds(&self, object: &serde_json::Value) -> Result<bool, String> {
        let mut context = Context::with_env(self.env.clone());
        context.add_variable_from_value(VARIABLE, to_cel(object));
        match self.program.execute(&context) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Err(ExecutionError::NoSuchKey(_)) => Ok(false),
            Ok(_) => Err("it gives neither true nor false".into()),
            Err(error @ (ExecutionError::UndeclaredReference(_) | ExecutionError::NoSuchOverload(_))) => {
                Err(error.to_string())
            }
            Err(_) => Err("a value has the wrong type or is out of range".into()),
        }
    }
}

/// As in Kubernetes' own CEL, a whole number is an `int`. Through serde it would be a `uint`.
fn to_cel(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(list) => list.iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(source: &str) -> Result<bool, String> {
        let object = serde_json::json!({"metadata": {"name": "web-1"}, "spec": {"replicas": 2, "key": "hunter2"}});
        Condition::compile(source)?.holds(&object)
    }

    #[test]
    fn a_condition_sees_the_object() {
        assert_eq!(holds(r#"object.metadata.name.startsWith("web-")"#), Ok(true));
        assert_eq!(holds("object.spec.replicas + 1 == 3"), Ok(true));
        assert_eq!(holds(r#"object.metadata.labels.team == "a""#), Ok(false));
    }

    #[test]
    fn a_bad_condition_names_the_cause_and_no_value() {
        for (source, cause) in [
            ("object.spec.(", "bad CEL"),
            ("self.spec.replicas > 1", "must look at `object`"),
            ("object.spec.key", "neither true nor false"),
            ("object.spec.key.frobnicate()", "frobnicate"),
            ("int(object.spec.key) > 1", "wrong type"),
        ] {
            let error = holds(source).unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{source}: {error}");
        }
    }
}
