//! Released fields, enum values and calls keep their names, numbers and types. New ones may be added.

use prost::Message;
use protox::prost_reflect::DescriptorPool;
use protox::prost_reflect::prost_types::FileDescriptorSet;

/// One line for each field, enum value and call.
fn contract() -> Vec<String> {
    let files = FileDescriptorSet::decode(polysect_proto::DESCRIPTORS).unwrap();
    let pool = DescriptorPool::from_file_descriptor_set(files).unwrap();
    let mut lines = Vec::new();
    for message in pool.all_messages() {
        for field in message.fields() {
            let group = field
                .containing_oneof()
                .map(|oneof| format!(" in {}", oneof.name()))
                .unwrap_or_default();
            let (name, number) = (field.full_name(), field.number());
            lines.push(format!(
                "{name} = {number} {:?} {:?}{group}",
                field.cardinality(),
                field.kind()
            ));
        }
    }
    for kind in pool.all_enums() {
        lines.extend(
            kind.values()
                .map(|value| format!("{} = {}", value.full_name(), value.number())),
        );
    }
    for service in pool.services() {
        for call in service.methods() {
            let stream = |streams: bool| if streams { "stream " } else { "" };
            let input = format!("{}{}", stream(call.is_client_streaming()), call.input().name());
            let output = format!("{}{}", stream(call.is_server_streaming()), call.output().name());
            lines.push(format!("{}({input}) returns {output}", call.full_name()));
        }
    }
    lines.iter().map(|line| line.replace("polysect.v1.", "")).collect()
}

#[test]
fn the_released_contract_is_kept() {
    let contract = contract();
    let released = include_str!("released-fields.txt").lines();
    let gone: Vec<&str> = released
        .filter(|line| !contract.iter().any(|kept| kept == line))
        .collect();
    assert!(gone.is_empty(), "changed or removed: {gone:#?}");
}
